"""`ledger web` as a process, and reading its pages without a browser."""

import html
import re
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.server.servers import Server


class Answer(NamedTuple):
    code: int
    text: str
    headers: object


class Site(Server):
    def __init__(self, folder, db, *flags, trust=None):
        super().__init__(folder, db, *flags, trust=trust, command="web")

    def get(self, path, token=None, method="GET", **headers):
        with closing(self.connect()) as connection:
            connection.request(method, path, None, headers | ({"Authorization": f"Bearer {token}"} if token else {}))
            response = connection.getresponse()
            return Answer(response.status, response.read().decode(), response.headers)

    def crawl(self, start="/", token=None, stay=False):
        """Every page within reach, at the first moment that a link gives it. To `stay` is not to go home."""
        pages, waiting = {}, [start]
        while waiting:
            link = urlsplit(waiting.pop(0))
            if (place := (link.path, *re.findall("cluster=[^&]*", link.query))) not in pages:
                pages[place] = answer = self.get(f"{link.path}?{link.query}", token)
                waiting += (one for one in links_in(answer.text) if not (stay and urlsplit(one).path == "/"))
        return pages


def links_in(page):
    return [html.unescape(link) for link in re.findall(r'<a [^>]*href="(/[^"]*)"', page)]


def words_of(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())
