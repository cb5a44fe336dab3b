// The API's answers, for the command line and the dashboard. Nothing here exists at run time.
import type * as alertShapes from "./alert-shapes.js";
import type { Infer } from "./schema.js";
import type * as shapes from "./shapes.js";

export interface Page<T> {
  items: T[];
  next: string | null;
}

export type AlertList = Infer<typeof alertShapes.alerts>;
export type AlertTrial = Infer<typeof alertShapes.trial>;
export type AuditEntry = Infer<typeof shapes.auditEntry>;
export type Failure = Infer<typeof shapes.error>;
export type Identity = Infer<typeof shapes.identity>;
export type LogPage = Infer<typeof shapes.log>;
export type Node = Infer<typeof shapes.node>;
export type Overview = Infer<typeof shapes.overview>;
export type Result = Infer<typeof shapes.result>;
export type Run = Infer<typeof shapes.run>;
export type RunDetail = Infer<typeof shapes.runDetail>;
export type RunStatus = Infer<typeof shapes.runStatus>;
export type Status = Infer<typeof shapes.status>;
export type Sync = Infer<typeof shapes.sync>;
export type TaskDetail = Infer<typeof shapes.taskDetail>;
export type TaskState = Infer<typeof shapes.taskState>;
export type TaskSummary = Infer<typeof shapes.task>;
export type Timeline = Infer<typeof shapes.timeline>;
export type Why = Infer<typeof shapes.why>;
export type Worker = Infer<typeof shapes.worker>;
