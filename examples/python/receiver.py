"""A Greatwait callback receiver in Python's standard library.

    GREATWAIT_ENDPOINT_KEY_ID=... GREATWAIT_ENDPOINT_SECRET=... python3 receiver.py

It listens on HOST (default 127.0.0.1) and PORT (default 3000). Put your own work in `work`.
Claims are kept in memory: they serve one process, and a restart forgets them. For more than that,
make each method of `Claims` one atomic statement in your database, and give claims a lease.
"""

import hashlib
import hmac
import json
import os
import re
import sys
import threading
import time
import traceback
from collections import OrderedDict, namedtuple
from contextlib import suppress
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MAX_BODY_BYTES = 69_632
TOLERANCE_SECONDS = 300
RETAIN_RUNS_SECONDS = 30 * 86_400
DISCARD_BYTES = 8 * 1024 * 1024
DISCARD_SECONDS = 2

HEADER_FORMS = {
    "Callback-Timestamp": r"[!-~]+",
    "Callback-Delivery-Id": r"[A-Za-z0-9_-]{1,200}",
    "Callback-Occurrence-Id": r"[A-Za-z0-9_-]{1,200}",
    "Callback-Key-Id": r"[!-+\--~]{1,200}",
    "Callback-Signature": r"v1=[0-9a-f]{64}",
}


def work(envelope):
    """Your work. Returning means that it finished; raising makes Greatwait retry."""
    sys.stdout.write(f"ran {envelope['occurrenceId']}\n")
    sys.stdout.flush()


class PermanentFailure(Exception):
    """Raise it from `work` if no retry can help. The answer is 422, and a redelivery still runs."""


class Refusal(Exception):
    """Ends a request with a status."""

    def __init__(self, status):
        self.status = status


def parse_instant(text):
    """Reads Unix seconds, 13-digit milliseconds or an RFC 3339 instant as seconds; else None."""
    if re.fullmatch(r"[0-9]{1,13}", text):
        return int(text) / (1000 if len(text) == 13 else 1)
    # The fraction is dropped, because Python before 3.11 reads only some lengths of it.
    match = re.fullmatch(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.\d+)?(Z|[+-]\d\d:\d\d)", text.upper())
    with suppress(ValueError):
        return match and datetime.fromisoformat(match[1] + match[2].replace("Z", "+00:00")).timestamp()
    return None


def keys_from_environment():
    """Gives {key id: (secret, the time from which it is refused)}."""

    def read(name, required=True):
        value = os.environ.get(f"GREATWAIT_ENDPOINT_{name}", "").strip()
        if required and not value:
            sys.exit(f"GREATWAIT_ENDPOINT_{name} must be set.")
        return value

    key_id, secret, never = read("KEY_ID"), read("SECRET"), float("inf")
    if not any(read(name, required=False) for name in ("NEXT_KEY_ID", "NEXT_SECRET", "OVERLAP_ENDS_AT")):
        return {key_id: (secret, never)}
    overlap_ends_at = parse_instant(read("OVERLAP_ENDS_AT"))
    if overlap_ends_at is None:
        sys.exit("GREATWAIT_ENDPOINT_OVERLAP_ENDS_AT must be an ISO instant with a time zone.")
    return {key_id: (secret, overlap_ends_at), read("NEXT_KEY_ID"): (read("NEXT_SECRET"), never)}


# Whether the automatic run finished, the highest finished redelivery, and when to forget both.
Finished = namedtuple("Finished", "automatic redelivery forget_at")
NOTHING_FINISHED = Finished(False, 0, 0)


class Claims:
    """What is being worked on, and what has finished. `redelivery` is its attempt, or 0 if automatic."""

    def __init__(self, retain_seconds):
        self.retain_seconds = retain_seconds
        self.lock = threading.Lock()
        self.held = set()
        # By id, oldest first.
        self.finished = OrderedDict()

    def claim(self, name, redelivery):
        """Gives "claimed", "busy" or "finished"."""
        with self.lock:
            while self.finished and next(iter(self.finished.values())).forget_at < time.monotonic():
                self.finished.popitem(last=False)
            done = self.finished.get(name, NOTHING_FINISHED)
            if (redelivery <= done.redelivery) if redelivery else done.automatic:
                return "finished"
            if name in self.held:
                return "busy"
            self.held.add(name)
            return "claimed"

    def settle(self, name, redelivery, finished):
        """Gives up a claim, first recording it if its work finished."""
        with self.lock:
            if finished:
                done = self.finished.pop(name, NOTHING_FINISHED)
                self.finished[name] = Finished(
                    automatic=done.automatic or not redelivery,
                    redelivery=max(done.redelivery, redelivery),
                    forget_at=time.monotonic() + self.retain_seconds,
                )
            self.held.remove(name)


def once(claims, name, action, redelivery=0):
    """Gives the status of `action`, run under a claim. Only a 200 finishes the claim."""
    result = claims.claim(name, redelivery)
    if result != "claimed":
        return 200 if result == "finished" else 503
    status = 500
    try:
        status = action()
    except Exception as error:
        traceback.print_exc()
        if isinstance(error, PermanentFailure):
            status = 422
    finally:
        claims.settle(name, redelivery, finished=status == 200)
    return status


class Receiver:
    """Steps 3 to 11 of the protocol."""

    def __init__(self, keys, handler):
        self.keys = keys
        self.handler = handler
        self.deliveries = Claims(2 * TOLERANCE_SECONDS)
        self.runs = Claims(RETAIN_RUNS_SECONDS)

    def verify(self, headers, body):
        """Gives the delivery id and the envelope of a genuine delivery, or raises Refusal."""
        # 3. Check the content type and the five headers.
        if headers.get_content_type() != "application/json":
            raise Refusal(415)
        values = []
        for name, form in HEADER_FORMS.items():
            copies = {str(value).strip() for value in headers.get_all(name, [])}
            if len(copies) != 1 or not re.fullmatch(form, *copies):
                raise Refusal(400)
            values.extend(copies)
        timestamp, delivery_id, occurrence_id, key_id, signature = values
        sent_at = parse_instant(timestamp)
        if sent_at is None:
            raise Refusal(400)

        # 4. Refuse a stale timestamp.
        now = time.time()
        if abs(now - sent_at) > TOLERANCE_SECONDS:
            raise Refusal(401)

        # 5. Find the key by its id.
        secret, retired_at = self.keys.get(key_id, (None, None))
        if not secret or now >= retired_at:
            raise Refusal(401)

        # 6. Compare the signature. Nothing is parsed or stored before this passes.
        message = f"{timestamp}.{delivery_id}.".encode() + body
        expected = hmac.new(secret.encode(), message, hashlib.sha256).hexdigest()
        if not hmac.compare_digest(signature, f"v1={expected}"):
            raise Refusal(401)

        # 7. The signed occurrence id must equal the unsigned header's.
        try:
            envelope = json.loads(body)
        except (ValueError, RecursionError):
            raise Refusal(400) from None
        if not isinstance(envelope, dict) or envelope.get("occurrenceId") != occurrence_id:
            raise Refusal(400)
        return delivery_id, envelope

    def receive(self, headers, body):
        """Gives the status for a delivery, or raises Refusal."""
        delivery_id, envelope = self.verify(headers, body)
        # 8. Claim the delivery id.
        return once(self.deliveries, delivery_id, lambda: self.run(envelope))

    def run(self, envelope):
        # 9. Read the trigger. An unknown kind counts as automatic, which never reruns finished work.
        trigger, redelivery = envelope.get("trigger"), 0
        if isinstance(trigger, dict) and trigger.get("kind") == "redelivery":
            redelivery = envelope.get("attempt")
            if type(redelivery) is not int or redelivery < 1:
                return 400

        def do_work():
            self.handler(envelope)
            return 200

        # 10, 11. Claim the run, and do the work.
        return once(self.runs, envelope["occurrenceId"], do_work, redelivery)


class RequestHandler(BaseHTTPRequestHandler):
    """Steps 1 and 2, and the answer. Each request has its own connection and thread."""

    timeout = 10

    def do_POST(self):
        try:
            status = self.server.receiver.receive(self.headers, self.read_body())
        except Refusal as refusal:
            status = refusal.status
        except OSError:
            status = 503
        # The caller may have hung up. The result is already recorded.
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.send_header("Connection", "close")
            self.end_headers()
            if status == 413:
                self.discard_rest()

    do_PUT = do_POST

    def read_body(self):
        if self.headers.get("Transfer-Encoding", "").strip().lower() != "chunked":
            length = self.headers.get("Content-Length", "0").strip()
            if not re.fullmatch(r"[0-9]{1,18}", length):
                raise Refusal(400)
            return self.read_exactly(int(length), MAX_BODY_BYTES)
        # http.server leaves chunks undecoded, and a proxy may send them.
        body = bytearray()
        while True:
            match = re.fullmatch(rb"([0-9A-Fa-f]{1,16})(;.*)?\r\n", self.rfile.readline(1024))
            if not match:
                raise Refusal(503)
            chunk = self.read_exactly(int(match[1], 16), MAX_BODY_BYTES - len(body))
            self.rfile.readline(1024)
            if not chunk:
                return bytes(body)
            body += chunk

    def read_exactly(self, size, room):
        if size > room:
            raise Refusal(413)
        data = self.rfile.read(size)
        if len(data) < size:
            raise Refusal(503)
        return data

    def discard_rest(self):
        """Closing over unread bytes resets the connection, which can destroy the 413."""
        self.connection.settimeout(DISCARD_SECONDS)
        stop_at, left = time.monotonic() + DISCARD_SECONDS, DISCARD_BYTES
        while left > 0 and time.monotonic() < stop_at and (chunk := self.rfile.read1(65_536)):
            left -= len(chunk)


class Server(ThreadingHTTPServer):
    # The default of 5 drops connections when many schedules are due at once.
    request_queue_size = 128
    # Lets running work end after Ctrl-C.
    daemon_threads = False


def serve(handler):
    """Serves callbacks until interrupted."""
    receiver = Receiver(keys_from_environment(), handler)
    host, port = os.environ.get("HOST", "127.0.0.1"), int(os.environ.get("PORT", "3000"))
    with Server((host, port), RequestHandler) as server, suppress(KeyboardInterrupt):
        server.receiver = receiver
        print(f"Listening on http://{host}:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    serve(work)
