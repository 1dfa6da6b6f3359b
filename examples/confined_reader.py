"""A reader for e-mails, whose parser runs confined as the PDF reader's does."""

import email
import email.policy
import tempfile
from pathlib import Path

from capsand.capabilities import ConfinedReader, Result, capability, reads
from capsand.runtime import SandboxRuntime


class Mail:  # runs in a worker, which has this one file and nothing else
    def __init__(self, file):
        self.message = email.message_from_binary_file(file, policy=email.policy.default)

    def text(self):
        return self.message.get_body(("plain", "html")).get_content()


@capability
class MailReader:
    """Reads e-mails."""

    def __init__(self, root):
        self._reader = ConfinedReader(root, Mail)

    @reads("src")
    def text(self, src: str) -> Result[str]:
        """The text of an .eml file."""
        with self._reader.open(src).unwrap() as mail:
            return mail.ask(str, "text")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data:
        Path(data, "order.eml").write_text("Subject: Order\n\nSend 40 crates of pears.\n")
        runtime = SandboxRuntime(data, capabilities={"mail": MailReader(data)})
        print(runtime.run("mail.text('order.eml')").value)
