from splitter.cli import console
from splitter.cli.options import AsJson, Root


def detect(as_json: AsJson = False, root: Root = None) -> None:
    """Find this machine's GPUs, and say which packages they need."""
    from splitter.features.system import api

    console.print_result(api.detect(root), as_json)
