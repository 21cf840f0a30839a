import js from "@eslint/js";
import globals from "globals";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "write"];

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error", "no-eval": "error" } },
  {
    files: ["assets/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-properties": ["error", ...markup.map((property) => ({ property, message: "Names stay text: use h()." }))],
    },
  },
  // These run in Node, and hand functions to the browser.
  { files: ["checks/*.js"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
