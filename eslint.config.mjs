import js from "@eslint/js";
import globals from "globals";

const shared = ["action", "churn", "createGame", "heap", "pool", "work"];

export default [
  // Built files: bundles, and Emscripten's glue.
  { ignores: ["**/dist/", "bin/", "testdata/wasm/{family,game,threads}*.js"] },
  js.configs.recommended,
  { languageOptions: { globals: { ...globals.node, ...globals.browser, ...globals.worker } } },
  // The test programs put these on globalThis, where --eval finds them.
  { files: ["testdata/**"], languageOptions: { globals: Object.fromEntries(shared.map((name) => [name, "readonly"])) } },
  // These run in a target as plain scripts.
  { files: ["internal/**/*.js"], ignores: ["**/field.js", "**/explorer/page/*"], languageOptions: { sourceType: "script" } },
];
