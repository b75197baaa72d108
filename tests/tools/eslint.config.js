import js from "@eslint/js";
import globals from "globals";

// Run from the top of the checkout.
export default [
  { ignores: ["**/.venv", "**/build", "target", ".tools"] },
  js.configs.recommended,
  { ignores: ["src/**"], languageOptions: { globals: globals.node } },
];
