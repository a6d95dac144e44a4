import sys

from lstm_toolkit.cli.main import main

sys.exit(main())
