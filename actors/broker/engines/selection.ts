import { formatMessage } from '../../../protocol/catalog/index.ts';
import { KachiError } from '../../../protocol/errors.ts';
import { LOCAL_ENGINE } from '../../../protocol/messages/query.ts';
import { type EngineSettings, engineSettings, PRESETS } from '../../../protocol/settings/engines.ts';
import { formatValue } from '../../../protocol/validation.ts';

/** The engines that one query is sent to. */
export interface EngineSelection {
  hasLocal: boolean;
  external: EngineSettings[];
}

/** Resolves engine `names`. Only the operator may name a preset or a disabled engine. */
export function selectEngines(
  names: string[] | undefined,
  configured: EngineSettings[],
  isOperator: boolean,
): EngineSelection {
  const enabled = configured.filter((engine) => engine.enabled);
  if (!names) return { hasLocal: true, external: enabled };
  const presets = isOperator ? PRESETS.filter((type) => !configured.some(({ name }) => name === type)) : [];
  const selectable = isOperator ? [...configured, ...presets.map((type) => engineSettings.parse(type))] : enabled;
  const engineNames = [LOCAL_ENGINE, ...selectable.map(({ name }) => name)];
  const unknownName = names.find((name) => !engineNames.includes(name));
  if (unknownName !== undefined) {
    throw new KachiError(
      'bad_request',
      formatMessage('query.unknownEngine', { name: formatValue(unknownName), engines: engineNames.join(', ') }),
    );
  }
  return { hasLocal: names.includes(LOCAL_ENGINE), external: selectable.filter(({ name }) => names.includes(name)) };
}
