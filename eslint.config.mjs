import js from "@eslint/js";
import globals from "globals";

export default [
  // Built files: bundles, and Emscripten's glue.
  { ignores: ["**/dist/", "bin/", "testdata/wasm/{family,game,threads}*.js"] },
  js.configs.recommended,
  { languageOptions: { globals: { ...globals.node, ...globals.browser, ...globals.worker } } },
  // These run in a target as plain scripts.
  { files: ["internal/**/*.js"], ignores: ["**/field.js"], languageOptions: { sourceType: "script" } },
];
