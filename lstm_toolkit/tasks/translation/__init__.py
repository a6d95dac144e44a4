"""One text from another: an encoder, and a decoder with attention."""
