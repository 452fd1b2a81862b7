import type { Command } from 'commander';

/**
 * Creates a commander action that imports a module only when its command runs, which keeps the CLI's start fast. The
 * module's export `exportName` is called with the positional arguments, followed by the command's and the global options.
 */
export function createLazyAction<Name extends string>(
  importModule: () => Promise<Record<Name, (...args: never[]) => Promise<void>>>,
  exportName: Name,
): (this: Command) => Promise<void> {
  return async function () {
    const action = (await importModule())[exportName];
    await action(...([...this.processedArgs, this.optsWithGlobals()] as never[]));
  };
}

/** The commander parser of a repeatable option. */
export function appendValue(value: string, previousValues: string[] = []): string[] {
  return [...previousValues, value];
}
