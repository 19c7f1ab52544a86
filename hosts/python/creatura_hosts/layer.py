"""One `creatura host` process."""

import contextlib
import json
import os
import subprocess
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

# A request's line has a limit, and the layer keeps only the end of a tool's output.
_OUTPUT_CHARS_MAX = 4096


class LayerError(Exception):
    """The layer can't start, or gives no answer."""


@dataclass(frozen=True)
class Admission:
    """A call may run unless it has a `refusal`. It must be judged if it has a `call`."""

    refusal: str | None = None
    call: int | None = None


class Layer:
    """The control layer on a contract. Once it has started, a failure is a refusal.

    `flags` are those of `creatura host`, such as `["--claim", "release-1.2"]`. A layer that takes
    over `timeout` seconds to answer has failed. Methods block, and any thread may call them.
    """

    def __init__(
        self,
        contract: str | os.PathLike[str],
        flags: Sequence[str] = (),
        *,
        program: str | os.PathLike[str] = "creatura",
        timeout: float = 600,
    ) -> None:
        if isinstance(flags, str):
            raise TypeError('flags is a list of words, such as ["--claim", "release-1.2"]')
        self.stop: str | None = None
        """Why the loop must end, as of the last answer."""
        self.goal = False
        """Whether the goal's facts hold, as of the last answer."""
        self._timeout = timeout
        self._lock = threading.Lock()
        self._has_begun = False
        command = [os.fspath(program), "--json", "host", f"--contract={os.fspath(contract)}"]
        try:
            self._process = subprocess.Popen(
                [*command, *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        except OSError as error:
            raise LayerError(f"can't run {program} ({error}); install Creatura") from error
        try:
            self._ask(op="offer", tools=[])
        except LayerError:
            self.close()
            raise

    def begin_round(self) -> None:
        """Call before each turn of the agent."""
        if self._has_begun:
            with contextlib.suppress(LayerError):
                self._ask(op="round")
        self._has_begun = True

    def offer(self, names: Iterable[str]) -> list[str]:
        """Call before each request to the model. Gives the tools that it may see."""
        try:
            return list(self._ask(op="offer", tools=list(names))["tools"])
        except LayerError:
            return []

    def admit(self, name: str) -> Admission:
        """Call before a tool runs."""
        try:
            answer = self._ask(op="admit", tool=name)
        except LayerError as error:
            return Admission(refusal=f"Creatura refused this call: {error}.")
        return Admission(call=answer["call"]) if answer["admit"] else Admission(answer["text"])

    def judge(self, call: int, ok: bool, output: str = "") -> str:
        """Call with what a tool says of itself. Gives what the model is to read."""
        try:
            answer = self._ask(op="judge", call=call, ok=ok, output=output[-_OUTPUT_CHARS_MAX:])
        except LayerError as error:
            return f"Creatura can't tell if it worked: {error}."
        is_true = ok and output and answer["verdict"] == "landed"
        return f"{answer['text']}\n{output}" if is_true else str(answer["text"])

    def close(self) -> None:
        """Ends the layer, which releases its claim if the goal holds and else hands it off."""
        with self._lock:
            try:
                self._process.communicate(timeout=self._timeout)
            except (subprocess.TimeoutExpired, ValueError):
                self._process.kill()
                self._process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, **request: object) -> dict[str, Any]:
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        line = json.dumps(request, ensure_ascii=False).encode(errors="replace") + b"\n"
        with self._lock:
            watchdog = threading.Timer(self._timeout, self._process.kill)
            watchdog.start()
            try:
                # One that has failed to start has still said why.
                with contextlib.suppress(BrokenPipeError):
                    stdin.write(line)
                    stdin.flush()
                answer: dict[str, Any] = json.loads(stdout.readline())
            except (OSError, ValueError):
                answer = {"error": "the control layer has ended, or does not answer"}
            finally:
                watchdog.cancel()
            self.stop = answer.get("error") or answer.get("stop")
            self.goal = answer.get("goal") is True
        if "error" in answer:
            raise LayerError(answer["error"])
        return answer
