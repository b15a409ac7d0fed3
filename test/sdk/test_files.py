from support import eventually, refused


def test_write_read_replace_and_search(client, folder):
    file = str(folder / "new" / "a.txt")
    assert client.file.write_file(file=file, content="é\ntwo\n").data.bytes_written == 7
    client.file.write_file(file=file, content="dHdvCg==", encoding="base64", append=True)
    assert client.file.read_file(file=file, start_line=0, end_line=1).data.content == "é\n"
    replaced = client.file.replace_in_file(file=file, old_str="two", new_str="2").data
    assert replaced.replaced_count == 2
    found = client.file.search_in_file(file=file, regex=r"\d").data
    assert (found.matches, found.line_numbers) == (["2", "2"], [1, 2])


def test_list_find_glob_and_grep(client, folder):
    (folder / "src").mkdir()
    (folder / "src" / "a.py").write_text("import os\nprint(1)\n")
    (folder / "b.txt").write_text("print")
    source = str(folder / "src" / "a.py")
    listed = client.file.list_path(path=str(folder), recursive=True).data
    assert [entry.name for entry in listed.files] == ["a.py", "b.txt", "src"]
    assert client.file.find_files(path=str(folder), glob="*.py").data.files == [source]
    globbed = client.file.glob_files(path=str(folder), pattern="**/*.py").data
    assert [(entry.path, entry.size) for entry in globbed.files] == [(source, 19)]
    found = client.file.grep_files(path=str(folder), pattern="print", type="py", context_before=1)
    [match] = found.data.matches
    assert (match.file, match.line_number, match.context_before) == (source, 2, ["import os"])


def test_upload_and_download_are_exact(client, folder):
    content, path = bytes(range(256)) * 1000, str(folder / "é.bin")
    uploaded = client.file.upload_file(file=("a.bin", content), path=path).data
    assert (uploaded.file_path, uploaded.file_size) == (path, len(content))
    assert client.file.download_file(path=path) == content
    with refused(404):
        client.file.download_file(path=str(folder / "none"))


def test_upload_without_a_path_goes_to_the_workspace(client, server, name):
    uploaded = client.file.upload_file(file=(name, b"text")).data
    assert uploaded.file_path == str(server.workspace / name)
    assert (server.workspace / name).read_bytes() == b"text"


def test_the_editor_undoes_an_edit(client, folder):
    def edit(command, **arguments):
        path = str(folder / "a.txt")
        return client.file.str_replace_editor(command=command, path=path, **arguments).data

    assert not edit("create", file_text="a\na\n").prev_exist
    assert (
        edit("str_replace", old_str="a", new_str="b", replace_mode="LAST").new_content == "a\nb\n"
    )
    assert edit("insert", insert_line=1, new_str="c").new_content == "a\nc\nb\n"
    edit("undo_edit")
    assert edit("view", view_range=[2, 2]).output.endswith("     2\tb\n")


def test_a_watcher_reports_changes_until_it_is_stopped(client, folder):
    watcher = client.file.watch_create(path=str(folder), debounce=50)["watcher_id"]
    assert watcher in [each["watcher_id"] for each in client.file.watch_list()["watchers"]]
    client.file.write_file(file=str(folder / "a"), content="x")
    polled = eventually(lambda: client.file.watch_poll(watcher, timeout=30), lambda r: r["events"])
    assert [(e["type"], e["relative_path"]) for e in polled["events"]] == [("create", "a")]
    assert client.file.watch_poll(watcher, since=polled["cursor"])["events"] == []
    assert client.file.watch_events(watcher)["events"] == polled["events"]
    assert client.file.watch_wait(path=str(folder / "a"))["event"]["size"] == 1
    client.file.watch_stop(watcher)
    with refused(404, "no watcher"):
        client.file.watch_poll(watcher)
