import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

// Self-referencing by package name resolves in the source tree, in dist/ and in an installed package.
const require = createRequire(import.meta.url);

export const PACKAGE_ROOT: string = dirname(require.resolve('kachi/package.json'));
export const VERSION: string = require('kachi/package.json').version;

/** The path of a bundled program. `name` is a key of `PROGRAMS` in `rolldown.config.js`. */
export function getProgramPath(
  name: 'actor' | 'segment-worker' | 'watch-worker' | 'pdf-process' | 'pdf-worker',
): string {
  return join(PACKAGE_ROOT, 'dist/bin', `${name}.js`);
}
