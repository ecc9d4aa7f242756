/**
 * What a declaration of job types looks like. Pass yours to both `App` and `Queue`:
 *
 * ```ts
 * interface Jobs {
 *   welcome: { payload: { to: string }; output: { sent: boolean } };
 * }
 * ```
 */
export type JobTypes<Jobs> = { [Type in keyof Jobs]: { payload: unknown; output?: unknown } };

/** Without a declaration, any type and any payload are accepted. */
export type AnyJobs = Record<string, { payload: unknown }>;

export type TypeOf<Jobs> = keyof Jobs & string;
export type PayloadOf<Jobs extends JobTypes<Jobs>, Type extends keyof Jobs> = Jobs[Type]["payload"];
export type OutputOf<Jobs, Type extends keyof Jobs> = Jobs[Type] extends { output: infer Output } ? Output : unknown;
