from splitter.cli import console
from splitter.cli.options import AsJson, Root


def detect(as_json: AsJson = False, root: Root = None) -> None:
    """Find this machine's GPUs, and say which packages they need."""
    from splitter.operations.detect import detect
    from splitter.report.detect import detect_json, detect_lines

    detection = detect(root)
    if as_json:
        console.print_json(detect_json(detection))
    else:
        console.print_lines(detect_lines(detection))
