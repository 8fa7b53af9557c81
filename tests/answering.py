"""Answering the page's questions by key, as a person does."""

from playwright.sync_api import expect


class Person:
    """Each action waits for the next question, and returns the path of the one before."""

    def __init__(self, page, collection_address, mode=""):
        self.page, self.question = page, page.locator(".question")
        page.goto(f"{collection_address}/#/teach{mode}")
        expect(self.question).to_be_visible()

    @property
    def path(self):
        return self.question.get_attribute("data-path")

    def press(self, key):
        path = self.path
        self.page.keyboard.press(key)
        expect(self.question).not_to_have_attribute("data-path", path)
        return path

    def name(self, text):
        self.page.keyboard.type(f"c{text}")
        return self.press("Enter")
