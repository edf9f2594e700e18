"""A server of an older revision, which uses no library and so can misbehave: `old.py [TOOLS]`.

TOOLS is a JSON file that lists its tools, which it gives one to a page. A call's arguments say what
to do. Its journal is like the hotel's.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

ANY = {"type": "object"}
TOOLS = [{"name": name, "inputSchema": ANY} for name in ("do", "undo")]
if sys.argv[1:]:
    TOOLS = json.loads(Path(sys.argv[1]).read_text())


def note(what, **more):
    with open("journal", "a") as journal:
        journal.write(json.dumps({"what": what, **more}) + "\n")


def call(params):
    args = params["arguments"]
    note("call", tool=params["name"], args=args, meta=params.get("_meta"))
    if args.get("die"):
        os._exit(1)
    if args.get("chatter"):
        print("Loading\x1b[2J...", flush=True)
    if args.get("linger"):  # it and a child of its own outlast their input, and SIGTERM
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
        note("started", value=child.pid)
        LINGERING.append(child)
    if "error" in args:
        return {"error": args["error"]}
    if "result" in args:
        return {"result": args["result"]}
    if "offer" in args:
        TOOLS.append(args["offer"])
    text = json.dumps(os.environ.get(args["variable"])) if "variable" in args else "done"
    return {"result": {"content": [{"type": "text", "text": text}], "novel": [1]}}


def answer(method, params):
    if method == "initialize":
        about = {"name": "old", "version": "1"}
        offers = {"tools": {}, "tasks": {"list": {}}}
        return {
            "result": {"protocolVersion": "2025-06-18", "capabilities": offers, "serverInfo": about}
        }
    if method == "tools/list":
        at = int(params.get("cursor", 0))
        more = {"nextCursor": str(at + 1)} if TOOLS[at + 1 :] else {}
        if Path("circular").exists():
            more = more or {"nextCursor": "0"}
        return {"result": {"tools": TOOLS[at : at + 1], **more}}
    if method == "tools/call":
        return call(params)
    if method == "novel/echo":
        return {"result": params}
    return {"error": {"code": -32601, "message": "no such method", "data": method}}


LINGERING = []
note("started", value=os.getpid())
for line in sys.stdin.buffer:
    message = json.loads(line)
    if "id" in message:
        body = answer(message["method"], message.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **body}), flush=True)
    else:
        note("told", value=message)
if LINGERING:
    time.sleep(120)
