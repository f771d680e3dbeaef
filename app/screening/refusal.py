"""Input that the service will not count."""


class Refusal(Exception):
    """Carries a stable `code` for programs and a `message` that says how to fix the input."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message
