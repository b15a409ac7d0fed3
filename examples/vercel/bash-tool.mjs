// Runs the AI SDK's bash, readFile and writeFile tools in a sandbox. Give
// `tools` to generateText; here they are called as a model would call them.
import { Sandbox } from "@vercel/sandbox";
import { createBashTool } from "bash-tool";
import { sandhost } from "./sandhost.mjs";

const sandbox = await Sandbox.create({ ...sandhost, persistent: false });
try {
  const { tools } = await createBashTool({
    // bash-tool knows a Vercel sandbox by its sandboxId, which the SDK has since renamed.
    sandbox: Object.assign(sandbox, { sandboxId: sandbox.name }),
    files: { "a.txt": "pear\n" },
  });
  const call = { toolCallId: "1", messages: [] };
  await tools.writeFile.execute?.({ path: "b.txt", content: "apple\n" }, call);
  console.log(JSON.stringify(await tools.bash.execute?.({ command: "sort a.txt b.txt > sorted.txt && pwd" }, call)));
  console.log(JSON.stringify(await tools.readFile.execute?.({ path: "sorted.txt" }, call)));
} finally {
  await sandbox.stop();
}
