"""Chromium, and a model that gives its page something to show."""

import shutil
import time

from . import machine, mock_model
from .box import wait_until

CHROMIUM_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync --no-proxy-server --window-size=1440,900"
).split()


class TalkativeModel(mock_model.AnthropicMessages):
    """Says `remarks[N]` before the call of step N, in the same reply, as real models do."""

    def __init__(self, remarks):
        self.remarks = remarks

    def stream(self, reply, model):
        for name, event in super().stream(reply, model):
            if isinstance(reply, mock_model.Call) and "index" in event:
                event["index"] = 1
                if name == "content_block_start":
                    yield from self.say(self.remarks[int(reply.id.rpartition("_")[2])])
            yield name, event

    @staticmethod
    def say(text):
        event = mock_model.typed_event
        yield event("content_block_start", index=0, content_block={"type": "text", "text": ""})
        for start in range(0, len(text), 7):
            delta = {"type": "text_delta", "text": text[start:][:7]}
            yield event("content_block_delta", index=0, delta=delta)
        yield event("content_block_stop", index=0)


class Browser:
    """Headless Chromium, with a profile and a HOME in `directory`."""

    def __init__(self, directory):
        from selenium import webdriver  # Only the tests with a browser need it.

        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in [*CHROMIUM_FLAGS, f"--user-data-dir={directory}/profile"]:
            options.add_argument(flag)
        if machine.IS_ROOT:
            options.add_argument("--no-sandbox")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        environment = {"HOME": str(directory), "PATH": machine.SYSTEM_PATH}
        service = webdriver.chrome.service.Service(shutil.which("chromedriver"), env=environment)
        self.driver = webdriver.Chrome(service=service, options=options)
        self._keyboard = lambda: webdriver.ActionChains(self.driver)

    def open(self, url):
        self.driver.get("about:blank")
        self.errors()
        self.driver.get(url)

    def run(self, script, *args):
        return self.driver.execute_script(script, *args)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.run(script, selector)

    def wait_for(self, selector, text=""):
        """Returns the text of the first match that holds `text`."""

        def matches():
            time.sleep(0.1)
            return [found for found in self.texts(selector) if text in found]

        return wait_until(matches, f"{selector} with {text!r}")[0]

    def click(self, selector):
        self.wait_for(selector)
        self.driver.find_element("css selector", selector).click()

    def press(self, *keys):
        self._keyboard().send_keys(*keys).perform()

    def focused(self):
        return self.run("return document.activeElement.textContent")

    def errors(self):
        """What the console got since the last call: exceptions, and what the CSP refused."""
        return [entry["message"] for entry in self.driver.get_log("browser")]
