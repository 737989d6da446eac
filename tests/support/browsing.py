"""Short ways to use the memory page."""


def press(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def follow(where, name):
    where.get_by_role("link", name=name).first.click()


def texts(page):
    return page.get_by_role("list", name="Memories").get_by_role("link")


def toast(page):
    return page.locator(".toast")
