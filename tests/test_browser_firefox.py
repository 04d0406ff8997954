"""The page's main paths in real Firefox."""

from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from scripts.browser import firefox
from tests.runtimes import geckodriver
from tests.support import dump
from triage import analyze
from triage.report import render

IS_ON_TOP = """const box = arguments[0].getBoundingClientRect();
const hit = document.elementFromPoint(box.left + box.width / 2, box.top + box.height / 2);
return arguments[0].contains(hit);"""


def test_the_main_paths(tmp_path):
    (path := tmp_path / "report.html").write_text(render(analyze(dump("lock-order.gdb")), "html"))
    with firefox(geckodriver()) as driver:
        wait = WebDriverWait(driver, 30, poll_frequency=0.05)

        def every(selector):
            return driver.find_elements(By.CSS_SELECTOR, selector)

        def one(selector):
            return wait.until(lambda _: every(selector), selector)[0]

        def is_in_sight(selector):
            return driver.execute_script(IS_ON_TOP, one(selector))

        driver.set_window_size(1200, 800)
        driver.get(path.as_uri())
        assert one(".verdict").text == "DEADLOCK"
        assert one("body").value_of_css_property("color") in (
            "rgb(27, 30, 36)",
            "rgb(230, 232, 236)",
        )
        assert is_in_sight(".fix")

        one(".wide .queue .title").click()
        assert one(".target .name").text == "query"
        assert is_in_sight(".target")
        driver.back()
        wait.until(lambda _: not every(".target"))

        one("body").send_keys("/")
        driver.switch_to.active_element.send_keys("compact(void*)")
        assert one("#matches").text.startswith("1 thread of")
        assert one(".match mark").text == "compact"
        one("#search").send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.BACKSPACE)
        assert one("#matches").text == ""

        one(".group:not([open]) > summary").click()
        who, link = one(".current .who a").text, one(".current .who a").get_attribute("href")
        assert driver.current_url == link

        driver.get("about:blank")
        driver.get(link)
        assert one(".current .who a").text == who
        assert is_in_sight(".current .who")
