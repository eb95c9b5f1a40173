import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  {
    files: ["assets/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      // A run holds its users' text, which must never be parsed as HTML.
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property })),
      ],
    },
  },
  {
    files: ["tests/*.js"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
];
