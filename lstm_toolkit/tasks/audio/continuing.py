"""Train an audio classifier further, keeping its sample rate."""

from dataclasses import replace

from lstm_toolkit.data.examples import Examples
from lstm_toolkit.tasks.audio.classifier import AudioClassifier
from lstm_toolkit.tasks.continuing import inherit
from lstm_toolkit.tasks.sequence.continuing import continue_paths_classifier

CHANGEABLE = ("augment", "group")


def continue_fit(classifier: AudioClassifier, earlier: AudioClassifier, examples: Examples) -> None:
    inherit(classifier, earlier)
    log_mel, network = classifier.model_.layers[1:]
    spectrograms = replace(examples, inputs=classifier._spectrograms(log_mel, examples.inputs))
    continue_paths_classifier(classifier, earlier, network, spectrograms)
