// Writes to a command's stdin, closes it, and waits for the command.
import { Sandbox } from "@vercel/sandbox";
import { sandhost } from "./sandhost.mjs";

const sandbox = await Sandbox.create({ ...sandhost, persistent: false });
try {
  const cat = await sandbox.runCommand({ cmd: "cat", stdin: true, detached: true });
  await cat.writeStdin("hello, ");
  await cat.writeStdin("sandbox");
  await cat.closeStdin();
  const { exitCode } = await cat.wait();
  console.log(`${await cat.stdout()} (exit ${exitCode})`);
} finally {
  await sandbox.stop();
}
