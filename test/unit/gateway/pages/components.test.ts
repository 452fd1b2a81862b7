import { expect, test } from 'vitest';
import { renderExternalLink } from '../../../../actors/gateway/pages/components.ts';

test.each(['javascript:alert(1)', ' javascript:alert(1)//http://', 'data:text/html,x'])('%j is not a link', (url) =>
  expect(String(renderExternalLink(url))).not.toContain('href'),
);
