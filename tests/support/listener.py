"""For tests that call a model directly."""


class Ears:
    """A listener that keeps the prose."""

    text = ""

    def began(self, usage):
        pass

    def waiting(self, done=0, total=0):
        pass

    def heard(self, text, unshown=""):
        self.text += text
