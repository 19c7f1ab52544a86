import js from "@eslint/js";
import html from "eslint-plugin-html";
import globals from "globals";

export default [
  { ignores: ["target/"] },
  js.configs.recommended,
  { files: ["**/*.html"], plugins: { html }, languageOptions: { globals: globals.browser } },
  { files: ["cli/**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["hosts/**/*.js", "cli/benches/**/*.js"], languageOptions: { globals: globals.node } },
  // A browser test has code for both sides.
  { files: ["**/*.test.js"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
