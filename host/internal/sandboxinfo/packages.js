{
  const fs = require("fs");
  const path = require("path");

  /** @type {<T>(action: () => T[]) => T[]} */
  const attempt = (action) => {
    try {
      return action();
    } catch {
      return []; // A missing folder or a damaged package must not hide the rest.
    }
  };

  /** @type {(dir: string, scope?: string) => {name: string, version: string}[]} */
  const packagesIn = (dir, scope = "") =>
    attempt(() => fs.readdirSync(dir)).flatMap((entry) => {
      if (entry.startsWith(".")) return [];
      if (entry.startsWith("@") && !scope) return packagesIn(path.join(dir, entry), entry + "/");
      return attempt(() => {
        const { version } = JSON.parse(fs.readFileSync(path.join(dir, entry, "package.json"), "utf8"));
        return [{ name: scope + entry, version: String(version || "") }];
      });
    });

  // Only npm knows a prefix that is set in an .npmrc.
  const npmRoot = attempt(() => {
    /** @type {import("child_process").ExecFileSyncOptionsWithStringEncoding} */
    const options = { encoding: "utf8", timeout: 10000, stdio: ["ignore", "pipe", "ignore"] };
    return [require("child_process").execFileSync("npm", ["root", "-g", "--no-update-notifier"], options).trim()];
  });
  const prefixes = [process.env.npm_config_prefix, process.env.NPM_CONFIG_PREFIX, path.resolve(process.execPath, "../..")];
  const globalDirs = new Set([
    ...npmRoot,
    ...prefixes.flatMap((prefix) => (prefix ? [path.join(prefix, "lib/node_modules")] : [])),
    ...(process.env.NODE_PATH || "").split(path.delimiter).filter(Boolean),
  ]);

  const inventory = {
    global: [...globalDirs].flatMap((dir) => packagesIn(dir)),
    workspace: packagesIn(path.resolve(process.argv[1] || ".", "node_modules")),
  };
  console.log("\n" + JSON.stringify(inventory));
}
