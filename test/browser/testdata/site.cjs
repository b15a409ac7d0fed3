// The pages of the browser's tests. This runs in a sandbox, and writes its two ports to the file that its argument names.
"use strict";

const { renameSync, writeFileSync } = require("node:fs");
const { createServer } = require("node:http");

const form = `<!doctype html><title>A form</title>
<style>body { margin: 0; font: 16px sans-serif } #pad { position: absolute; left: 400px; top: 0; width: 200px; height: 200px; background: #fc6 }</style>
<h1>Sign <b>up</b> here</h1>
<p><label>Name <input id=name></label> <input id=secret type=password value=hunter2>
<p><input id=agree type=checkbox> <select id=size><option value=s>Small<option value=m>Medium<option value=l>Large</select> <input id=file type=file>
<p><button id=go onclick="document.title = 'clicked'">Go</button> <button id=ask onclick="window.answer = prompt('Who are you?')">Ask</button>
<p><a id=report href=/report>Report</a> <a id=popup href=/second target=_blank>Second</a> <a hidden href=/unseen>Unseen</a>
<table><tr><th>Fruit<th>Count<tr><td>Pear<td>3</table>
<iframe srcdoc="<button onclick='top.document.title = &quot;framed&quot;'>In a frame</button>"></iframe>
<div id=pad></div><div style="height: 3000px"></div><p id=end>The end
<script>
  window.events = [];
  for (const type of ["mousedown", "mouseup", "dblclick", "contextmenu"]) pad.addEventListener(type, (e) => events.push([type, e.clientX, e.clientY].join(" ")));
  console.warn("form is ready");
</script>`;

/** @type {import("node:http").RequestListener} */
function serve(request, response) {
  const { pathname, searchParams } = new URL(request.url ?? "", "http://site");
  switch (pathname) {
    case "/report":
      return void response.setHeader("Content-Disposition", `attachment; filename="report.csv"`).end("a,b\n1,2\n");
    case "/headers":
      return void response.setHeader("Content-Type", "text/plain").end(JSON.stringify(request.headers));
    case "/redirect":
      return void response.writeHead(302, { Location: searchParams.get("to") ?? "/" }).end();
    default:
      response.setHeader("Content-Type", "text/html").end(pathname === "/" ? form : "<title>Second</title>The second page");
  }
}

/** @returns {Promise<number>} */
const listen = () => new Promise((resolve) => {
  const server = createServer(serve).listen(0, "127.0.0.1", () => resolve(/** @type {import("node:net").AddressInfo} */ (server.address()).port));
});

void Promise.all([listen(), listen()]).then((ports) => {
  writeFileSync(`${process.argv[2]}.new`, ports.join(" "));
  renameSync(`${process.argv[2]}.new`, process.argv[2]);
});
