// Runs scripts in one just-bash, which holds the files of the working directory in memory.
// Each script on stdin ends with a NUL. Each answer is its output, a NUL, its exit code, a space,
// the microseconds that it took, and a NUL. With --python, it has python3.
import { readdirSync, readFileSync, statSync } from "node:fs";
import { Bash } from "just-bash";

const home = "/home/user";
const plenty = 1_000_000_000;

const names = readdirSync(".", { recursive: true, encoding: "utf8" }).filter((name) => statSync(name).isFile());
const bash = new Bash({
  cwd: home,
  python: process.argv.includes("--python"),
  env: { LC_ALL: "C.UTF-8" },
  files: Object.fromEntries(names.map((name) => [`${home}/${name}`, readFileSync(name, "utf8")])),
  executionLimits: {
    maxCommandCount: plenty,
    maxLoopIterations: plenty,
    maxAwkIterations: plenty,
    maxSedIterations: plenty,
    maxJqIterations: plenty,
    maxQueryElements: plenty,
    maxWorkUnits: plenty,
  },
});

let pending = "";
for await (const chunk of process.stdin.setEncoding("utf8")) {
  const scripts = (pending + chunk).split("\0");
  pending = scripts.pop() ?? "";
  for (const script of scripts) {
    const start = performance.now();
    const { stdout, stderr, exitCode } = await bash.exec(script);
    const micros = Math.round(1000 * (performance.now() - start));
    process.stdout.write(`${stdout}${stderr}\0${exitCode} ${micros}\0`);
  }
}
