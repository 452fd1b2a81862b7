import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { extname, join } from 'node:path';
import { PACKAGE_ROOT } from '../../common/package.ts';
import type { App } from './context.ts';
import { sendResponse } from './response.ts';

const ASSET_DIRECTORY = join(PACKAGE_ROOT, 'actors/gateway/assets');
const CONTENT_TYPES: Record<string, string> = { '.css': 'text/css', '.js': 'text/javascript', '.svg': 'image/svg+xml' };

interface Asset {
  text: string;
  version: string;
}

let assets: Map<string, Asset> | undefined;

/** `site.css` is the concatenation of the files in `styles/`, in file name order. */
function findAsset(name: string): Asset | undefined {
  assets ??= new Map([
    ['site.js', loadAsset(['site.js'])],
    ['icon.svg', loadAsset(['icon.svg'])],
    ['site.css', loadAsset(readdirSync(join(ASSET_DIRECTORY, 'styles')).map((file) => `styles/${file}`))],
  ]);
  return assets.get(name);
}

function loadAsset(files: string[]): Asset {
  const text = files
    .sort()
    .map((file) => readFileSync(join(ASSET_DIRECTORY, file), 'utf8'))
    .join('\n');
  return { text, version: createHash('sha256').update(text).digest('hex').slice(0, 8) };
}

/** The path contains a content hash, so a browser may cache it indefinitely. */
export function getAssetPath(name: string): string {
  return `/assets/${name}?v=${findAsset(name)?.version}`;
}

export function registerAssetRoutes(app: App): void {
  app.get('/assets/:name', (context) => {
    const name = context.req.param('name');
    const asset = findAsset(name);
    if (!asset) return context.notFound();
    const isCurrent = context.req.query('v') === asset.version;
    return sendResponse(context, `${CONTENT_TYPES[extname(name)]}; charset=utf-8`, asset.text, {
      headers: isCurrent ? { 'cache-control': 'public, max-age=31536000, immutable' } : {},
    });
  });
}
