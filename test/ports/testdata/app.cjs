// The program behind the ports: node app.cjs PORT [ADDRESS].

const { createHash } = require("node:crypto");
const { createServer } = require("node:http");

const server = createServer((request, reply) => {
  const { pathname, searchParams } = new URL(request.url, "http://app");
  for (const [name, value] of searchParams) if (/^[A-Z]/.test(name)) reply.appendHeader(name, value);
  if (pathname === "/echo") return request.pipe(reply);
  if (pathname === "/exit") process.exit(3);
  if (pathname === "/page") return reply.setHeader("Content-Type", "text/html").end('<title>wait</title><script src="/script"></script>');
  if (pathname === "/script") return reply.end('new WebSocket(`ws://${location.host}/socket`).onmessage = (m) => (document.title = m.data);');
  reply.statusCode = searchParams.has("Location") ? 302 : 200;
  reply.end(JSON.stringify({ url: request.url, headers: request.headers, cwd: process.cwd(), pid: process.pid, word: process.env.WORD, sandbox: process.env.SANDBOX_ID }));
});

// A WebSocket that says hello, and then sends back each short message.
server.on("upgrade", (request, socket) => {
  const accept = createHash("sha1").update(request.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest("base64");
  const send = (text) => socket.write(Buffer.concat([Buffer.from([0x81, text.length]), Buffer.from(text)]));
  socket.write(`HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`);
  send("hello");
  socket.on("data", (frame) => send(frame.subarray(6).map((byte, i) => byte ^ frame[2 + (i % 4)])));
  socket.on("end", () => socket.end()).on("error", () => {});
});

server.listen(Number(process.argv[2]), process.argv[3] ?? "127.0.0.1", () => console.log("the app listens"));
