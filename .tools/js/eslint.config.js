// Paths are relative to the repository's root, where make runs ESLint.
import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['bin/', 'dist/', 'internal/view/web/page/uplot/'] },
  js.configs.recommended,
  { languageOptions: { globals: { ...globals.browser, uPlot: 'readonly' } } },
];
