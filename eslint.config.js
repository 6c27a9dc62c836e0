import js from "@eslint/js";
import jsdoc from "eslint-plugin-jsdoc";
import globals from "globals";

// These have no types. When you give one its types, take it off this list and remove its first line.
const UNTYPED = `
  address browse choice display hover layers list
  main names pacing pens planes saved scene structures style sync verdict viewer
`;

export default [
  { ignores: UNTYPED.trim().split(/\s+/).map((name) => `src/raterseg/web/page/${name}.js`) },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    plugins: { jsdoc },
    rules: {
      eqeqeq: "error",
      "prefer-const": "error",
      "jsdoc/check-param-names": "error",
      "jsdoc/require-param-type": "error",
      "no-warning-comments": ["error", { terms: ["@ts-nocheck"], location: "anywhere" }],
      // Users' text stays text.
      "no-restricted-properties": ["error", ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property }))],
    },
  },
];
