import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

// What the tests' functions find in the page, or leave there.
const inPage = "Channel Client RoomClient echo failure next text client clients room"
  .split(" ")
  .map((name) => [name, "readonly"]);

export default defineConfig(
  globalIgnores(["js/wasm", "target", "types"]),
  js.configs.recommended,
  { languageOptions: { globals: globals.browser } },
  {
    files: ["js/*", "src/*.js", "arena/*.js"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      // These two do not see a JSDoc cast, which is how the module's untyped values get their types.
      "@typescript-eslint/no-unsafe-return": "off",
      "@typescript-eslint/no-unsafe-assignment": "off",
      // A peer's words must stay text.
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property })),
      ],
    },
  },
  { files: ["tests/**/*.ts"], extends: [typescript.configs.strict] },
  {
    files: ["tests/*.js"],
    languageOptions: { globals: { ...globals.node, ...Object.fromEntries(inPage) } },
  },
);
