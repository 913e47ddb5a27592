import css from "@eslint/css";
import js from "@eslint/js";
import globals from "globals";

// Text from a job must never be parsed as markup.
const parsers = ["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property }));

export default [
  {
    files: ["**/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      ...js.configs.recommended.rules,
      eqeqeq: "error",
      "prefer-const": "error",
      "no-restricted-properties": ["error", ...parsers],
    },
  },
  { files: ["tests/*.js"], languageOptions: { globals: globals.node } },
  {
    files: ["styles/*.css"],
    language: "css/css",
    plugins: { css },
    rules: {
      ...css.configs.recommended.rules,
      // The colours are defined in one file and used in all.
      "css/no-invalid-properties": ["error", { allowUnknownVariables: true }],
    },
  },
];
