/** The part of fs-native-extensions that Kachi uses. The package ships no types. */
declare module 'fs-native-extensions' {
  export function tryLock(descriptor: number, options: { shared: boolean }): boolean;
}
