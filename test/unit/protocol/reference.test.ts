import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { renderReferencePages } from '../../support/reference.js';

test.each(renderReferencePages())('%s matches the schemas; `npm run docs` updates it', (path, text) => {
  expect(readFileSync(path, 'utf8')).toBe(text);
});
