import sys

from cr_ros.cli import main

sys.exit(main())
