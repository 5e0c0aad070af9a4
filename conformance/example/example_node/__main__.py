"""An example fleet node for Linux, written from SPEC.md. It meets the `core` level and no more."""

import argparse
import logging
import sys
from pathlib import Path

import worker
from api import ApiError, Platform


def main() -> None:
    parser = argparse.ArgumentParser(prog="example_node", description=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    enroll = actions.add_parser("enroll", help="trade an enrolment token for a credential")
    enroll.add_argument("api_url")
    enroll.add_argument("token")
    enroll.add_argument("state_dir", type=Path)
    start = actions.add_parser("start", help="run jobs until SIGTERM")
    start.add_argument("state_dir", type=Path)
    start.add_argument("workspace_root", type=Path)
    start.add_argument("--claude", default="claude", help="the Claude Code program")
    start.add_argument("--codex", default="codex", help="the Codex program")
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")

    credential = args.state_dir / "credential.json"
    if args.action == "start":
        clis = {"claude-code": args.claude, "codex": args.codex}
        worker.serve(Platform.load(credential), args.workspace_root.resolve(), clis)
        return
    try:
        Platform.enroll(args.api_url, args.token).save(credential)
    except ApiError as error:
        sys.exit(str(error))  # WIRE-1


if __name__ == "__main__":
    main()
