// The parts of QuickJS's own modules that the library uses.
declare module "qjs:std" {
  interface File {
    puts(text: string): void;
    write(buffer: ArrayBufferLike, position: number, length: number): number;
    read(buffer: ArrayBufferLike, position: number, length: number): number;
    readAsString(size: number): string;
    getline(): string;
    flush(): void;
    clearerr(): void;
  }
  const input: File;
  export { input as in };
  export const out: File;
  export const err: File;
  export function exit(code: number): never;
  export function loadScript(name: string): any;
  export function evalScript(code: unknown, options?: Record<string, boolean>): any;
}

declare module "qjs:os" {
  export function setWriteHandler(fd: number, handler: (() => void) | null): void;
}

/** boot.mjs gives this to each file of the library. */
declare const engine: { std: typeof import("qjs:std"); os: typeof import("qjs:os") };
