import { expect, test } from 'vitest';
import { sanitizeRedirectPath } from '../../../../actors/gateway/http/context.ts';

test.each(['//evil.example', '/\\evil.example', '/\t/evil.example', 'https://evil.example', '/a\r\nx: y'])(
  'sanitizeRedirectPath rejects %j',
  (path) => expect(sanitizeRedirectPath(path)).toBe('/'),
);
