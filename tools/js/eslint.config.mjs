// Patterns are relative to the repository's root, where "npm run lint" runs ESLint.
import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: [".tools/", "dist/", "**/target/", "**/vendor/", "web/static/xterm/", "**/*.min.js"] },
  js.configs.recommended,
  {
    linterOptions: { reportUnusedDisableDirectives: "error" },
    rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" },
  },
  { ignores: ["web/**"], languageOptions: { globals: globals.node } },
  { files: ["web/**", "test/web/**", "plugins/browser/bridge/**"], languageOptions: { globals: globals.browser } },
  { files: ["runtimes/vsh/**"], languageOptions: { globals: { engine: "readonly" } } },
  { files: ["host/**/*.js"], languageOptions: { sourceType: "commonjs" } },
];
