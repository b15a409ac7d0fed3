"""A kernel for a language other than Python: it numbers and shouts each cell.

The cell "wait" ends only on an interrupt_request, never on a signal.
"""

import signal
import threading
from typing import Any, ClassVar

from ipykernel.kernelapp import IPKernelApp  # type: ignore[import-not-found]
from ipykernel.kernelbase import Kernel  # type: ignore[import-not-found]


class Shout(Kernel):  # type: ignore[misc]
    implementation = implementation_version = banner = "shout"
    language_info: ClassVar[dict[str, str]] = {"name": "shout"}
    cells = 0
    interrupted = threading.Event()

    async def do_execute(self, code: str, *_: Any, **__: Any) -> dict[str, Any]:
        self.cells += 1
        text = f"{self.cells}: {code.upper()}"
        self.send_response(self.iopub_socket, "stream", {"name": "stdout", "text": text})
        if code == "wait":
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            self.interrupted.wait()
        return {"status": "ok", "execution_count": self.execution_count}

    async def interrupt_request(self, stream: Any, ident: Any, parent: Any) -> None:
        self.interrupted.set()
        self.session.send(stream, "interrupt_reply", {"status": "ok"}, parent, ident)


IPKernelApp.launch_instance(kernel_class=Shout)
