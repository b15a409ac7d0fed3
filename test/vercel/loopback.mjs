// Loaded before each script, so that a call which missed the fetch option cannot reach Vercel.
import { Socket } from "node:net";

Socket.prototype.connect = new Proxy(Socket.prototype.connect, {
  apply(connect, socket, args) {
    const [{ host }] = args.flat();
    if (host !== "127.0.0.1") throw new Error(`the tests may not connect to ${host}`);
    return Reflect.apply(connect, socket, args);
  },
});
