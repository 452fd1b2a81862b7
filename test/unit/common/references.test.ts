import { expect, test } from 'vitest';
import { readReferences } from '../../../actors/common/document/references.ts';

const parseReferences = (text, type = 'text/html') =>
  readReferences({ url: 'http://a.example/dir/page', headers: { 'content-type': type }, body: Buffer.from(text) });
const listReferences = (text, type) =>
  parseReferences(text, type).targets.map(({ role, url }) => `${role} ${url.replace('http://a.example', '')}`);

test.each([
  ['<A HREF=one?a=1&amp;b=2>', ['link /dir/one?a=1&b=2']],
  ['<img src="i.png"><base href="../other/">', ['subresource /other/i.png']],
  ['<!-- <a href=no> --><script>"<a href=no>"</script><a href="mailto:x@y"><img src=""><img src="data:,x">', []],
  [
    '<img srcset="a,1.png 1x,b.png, c.png 2x">',
    ['subresource /dir/a,1.png', 'subresource /dir/b.png', 'subresource /dir/c.png'],
  ],
  ['<link href=s.css rel=stylesheet><link rel=preconnect href=//cdn.example>', ['style /dir/s.css']],
  [
    '<p style="background:url(&quot;/b.png&quot;)"><style>@import "t.css";</style>',
    ['subresource /b.png', 'style /dir/t.css'],
  ],
  ['<meta http-equiv=refresh content="0; url=/next"><svg><use href="#own"/></svg>', ['link /next']],
])('%s', (html, expected) => {
  expect(listReferences(html)).toEqual(expected);
});

test('a style sheet has references only in url() and @import', () => {
  const css = `@namespace url(http://ns.example/); /* url(no.png) */ a{content:"url(no.png)";b:URL( a\\ b.png );
    c:url('data:image/svg+xml,<a fill="url(no.png)"/>');d:url(#own)} @import url(i.css) print;`;
  expect(listReferences(css, 'text/css')).toEqual(['subresource /dir/a%20b.png', 'style /dir/i.css']);
});

test('rewrite replaces references, removes attributes that block local files, and preserves the rest', () => {
  const html = `<base href=/x/><A class=k HREF=a#b>é</A><script src='s.js' integrity=z crossorigin></script><img src=i>`;
  expect(
    parseReferences(html)
      .rewrite(({ url }) => `"${url.slice(17)}`)
      .toString(),
  ).toBe('\ufeff<base ><A class=k href="&quot;x/a">é</A><script src="&quot;x/s.js"  ></script><img src="&quot;x/i">');
});
