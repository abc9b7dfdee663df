"""Slides on a loopback server that speaks enough HTTP, and so enough S3."""

import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pytest

from wsi_pipeline import Box, PatchStore, heatmap, open_slide, run, tile
from wsi_pipeline.cohort.inputs import find_slides
from wsi_pipeline.errors import SlideError, UsageError
from wsi_pipeline.remote import locate

from .helpers import contents, rows_of, texture, write_image, wsi

SECRET = "s3cr3tvalue"


@pytest.fixture
def server(cohort, slide_path, tmp_path, monkeypatch):
    root = tmp_path / "served"
    shutil.copy(slide_path, shutil.copytree(cohort, root / "bucket"))
    state = SimpleNamespace(root=root, sent=0, ranges=True, broken_from=None, requests=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(f"{self.path} {self.headers['Authorization']}")
            file = root / urlsplit(self.path).path.lstrip("/")
            if "list-type" in self.path:
                entry = "<Contents><Key>{}</Key><Size>1</Size></Contents>"
                listed = "".join(entry.format(own.name) for own in file.iterdir())
                return self.reply(200, f"<ListBucketResult>{listed}</ListBucketResult>".encode())
            if not file.is_file():
                return self.reply(404, b"")
            content = file.read_bytes()
            wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
            if not (wanted and state.ranges):
                return self.reply(200, content)
            start, end = int(wanted[1]), min(int(wanted[2]) + 1, len(content))
            if state.broken_from and start >= state.broken_from and end - start > 1:
                return self.reply(503, b"")
            return self.reply(206, content[start:end], f"bytes {start}-{end - 1}/{len(content)}")

        do_HEAD = do_GET  # noqa: N815

        def reply(self, status, body, part=None):
            self.send_response(status)
            self.send_header("Content-Length", len(body))
            self.send_header("ETag", '"one"')
            if part:
                self.send_header("Content-Range", part)
            self.end_headers()
            if self.command == "GET":
                state.sent += len(body)
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as own:
        own.handle_error = lambda *_: None  # a client may hang up once it has enough
        threading.Thread(target=own.serve_forever, args=[0.01]).start()
        state.host = f"127.0.0.1:{own.server_port}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{state.host}")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        yield state
        own.shutdown()


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("https://me:p%40ss@host/a%20b.svs?sig=x/y@z", "https://…@host/a%20b.svs?…"),
        ("S3://KEY:se/cr+et@bucket/a b.svs", "s3://…@bucket/a b.svs"),
        ("s3://bucket/me@work/a b.svs", "s3://bucket/me@work/a b.svs"),
    ],
)
def test_an_address_as_text_has_no_credentials(address, shown):
    remote = locate(address)
    assert (str(remote), repr(remote), remote.name) == (shown, shown, "a b.svs")


def test_a_corner_costs_a_small_part_of_the_file(server, slide_path):
    box = Box(2000, 1500, 2200, 1700)
    with open_slide(f"http://{server.host}/bucket/node.svs") as far, open_slide(slide_path) as near:
        np.testing.assert_array_equal(far.read(box), near.read(box))
    assert server.sent < slide_path.stat().st_size / 2


def test_a_failed_read_is_not_taken_for_the_end_of_the_pyramid(server):
    server.broken_from = 2**18
    with pytest.raises(SlideError, match="HTTP 503"):
        open_slide(f"http://{server.host}/bucket/node.svs")


def test_what_cannot_be_read_by_ranges_is_fetched_whole(server, slide_path):
    pixels = texture((300, 200))
    write_image(server.root / "a.png", pixels)
    with open_slide(f"http://{server.host}/a.png") as slide:
        np.testing.assert_array_equal(slide.read(Box(0, 0, 300, 200)), pixels)
    server.ranges, box = False, Box(2000, 1500, 2200, 1700)
    with open_slide(f"http://{server.host}/bucket/node.svs") as far, open_slide(slide_path) as near:
        np.testing.assert_array_equal(far.read(box), near.read(box))


def test_an_s3_folder_gives_the_local_results(server, tiny_model, undisturbed, tmp_path):
    (server.root / "bucket" / "node.svs").rename(server.root / "bucket" / "notes.txt")
    address = f"s3://KEY:{SECRET}@bucket/"
    assert [entry.id for entry in find_slides(address)] == list("abcdef")
    run(address, tmp_path / "out", model=tiny_model, device="cpu")
    found = contents(tmp_path / "out")
    tables = [name for name in undisturbed if name.endswith("predictions.csv")]
    assert [found[name] for name in tables] == [undisturbed[name] for name in tables]
    assert all("Credential=KEY/" in request for request in server.requests)


def test_credentials_reach_the_server_and_nothing_else(server, tiny_model, tmp_path):
    addresses = [
        f"http://{server.host}/bucket/a.tif?sig={SECRET}%2F",
        f"http://me:{SECRET}@{server.host}/bucket/b.tif",
        f"http://me:{SECRET}@{server.host}/bucket/gone.tif?sig={SECRET}",
        f"s3://KEY:{SECRET}@bucket/lost.tif",
    ]
    (tmp_path / "in.csv").write_text("\n".join(["path", *addresses[1:]]))
    call = "run", addresses[0], "in.csv", "--model", tiny_model, "--verbose", "--json"
    result, workspace = wsi(*call, cwd=tmp_path), tmp_path / "wsi-out"
    rows = rows_of(workspace / "slides.csv")
    assert [row["status"] for row in rows] == ["ok", "ok", "failed", "failed"]
    assert "gone.tif?…: cannot be fetched (HTTP 404)" in rows[2]["error"]
    assert f"/bucket/a.tif?sig={SECRET}%2F None" in server.requests
    assert SECRET not in result.stdout + result.stderr
    files = [file for file in workspace.rglob("*") if file.is_file()]
    assert not [file for file in files if SECRET.encode() in file.read_bytes()]
    assert [outcome.status for outcome in heatmap(output=workspace, threshold=0.9)] == ["ok"] * 2


@pytest.mark.parametrize(
    "address",
    [f"gs://b/a.svs?sig={SECRET}", f"https://me:{SECRET}/x@h/a.svs", f"https://me:{SECRET}#@h/a"],
)
def test_an_unusable_address_is_refused_without_being_repeated(address):
    with pytest.raises(UsageError) as refusal:
        find_slides(address)
    assert SECRET not in str(refusal.value)


def test_another_query_does_not_replace_a_slides_results(server, tmp_path):
    (first,) = tile(f"http://{server.host}/bucket/a.tif?id=1", tmp_path / "out")
    shutil.copy(server.root / "bucket" / "f.tif", server.root / "bucket" / "a.tif")
    (second,) = tile(f"http://{server.host}/bucket/a.tif?id=2", tmp_path / "out")
    assert "Give ids in a manifest" in second.error
    assert len(PatchStore(first.output)) == first.patches
