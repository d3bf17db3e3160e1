import js from "@eslint/js";
import globals from "globals";

const shared = ["action", "churn", "createGame", "heap", "pool", "work"];
const unsafeNames = "/^((set|clear)(Timeout|Interval)|nextTick)$/";
const unsafeCall = `CallExpression:matches([callee.name=${unsafeNames}], [callee.property.name=${unsafeNames}])`;

export default [
  // Built files: bundles, and Emscripten's glue.
  { ignores: ["**/dist/", "bin/", "testdata/wasm/{family,game,threads}*.js"] },
  js.configs.recommended,
  { languageOptions: { globals: { ...globals.node, ...globals.browser, ...globals.worker } } },
  // The test programs put these on globalThis, where --eval finds them.
  { files: ["testdata/**"], languageOptions: { globals: Object.fromEntries(shared.map((name) => [name, "readonly"])) } },
  // These run in a target as plain scripts.
  { files: ["internal/**/*.js"], ignores: ["**/field.js", "**/explorer/page/*"], languageOptions: { sourceType: "script" } },
  // These can interrupt Node.
  {
    files: ["internal/{capture,target}/**/*.js"],
    ignores: ["**/interrupt.js", "**/click.js"],
    rules: { "no-restricted-syntax": ["error", { selector: unsafeCall, message: "This is unsafe in an interrupt; see interrupt.js." }] },
  },
];
