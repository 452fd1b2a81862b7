import { expect, test } from 'vitest';
import { addDefaultScheme } from '../../../../actors/gateway/pages/view.ts';

test.each([
  [' example.org/a ', 'https://example.org/a'],
  ['example.org:8443', 'https://example.org:8443'],
  ['HTTP://example.org', 'HTTP://example.org'],
  ['ftp://example.org', 'ftp://example.org'],
])('the input %j becomes the URL %s', (input, expected) => expect(addDefaultScheme(input)).toBe(expected));
