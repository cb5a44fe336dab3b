// Signing in: by the session's cookie, by the code of a link, or by a pasted token.
import { render } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Identity } from "../api/types.js";
import { events, type RequestError, request } from "./api.js";
import { SignIn } from "./pages/sign-in.js";
import { Shell } from "./shell.js";

/** The code of a sign-in link, which is taken out of the address and so out of the browser's history. */
function takeCode(): string | undefined {
  const code = /^#code=(.*)/.exec(location.hash)?.[1];
  if (code !== undefined) history.replaceState(null, "", "#/");
  return code;
}

function App() {
  const [session, setSession] = useState<{ identity?: Identity; notice?: string }>();

  async function begin(code: string | undefined) {
    let notice: string | undefined;
    const refused = (error: RequestError) => {
      if (code || error.status !== 401) notice ??= error.message;
      return undefined;
    };
    const linked = code ? await request<Identity>("session", "POST", { code }).catch(refused) : undefined;
    // A link that is opened a second time still finds the session that it began.
    const identity = linked ?? (await request<Identity>("session").catch(refused));
    setSession({ identity, notice });
  }

  useEffect(() => {
    begin(takeCode());
    addEventListener("hashchange", () => {
      const code = takeCode();
      if (code) begin(code);
    });
    const notice = "your session has ended: it expired, the agent restarted, or the token was revoked";
    events.addEventListener("signed-out", () => setSession((last) => (last?.identity ? { notice } : last)));
  }, []);

  if (!session) return null;
  if (!session.identity) return <SignIn notice={session.notice} onSignIn={(identity) => setSession({ identity })} />;
  return <Shell identity={session.identity} onSignOut={() => setSession({})} />;
}

render(<App />, document.getElementById("app") as HTMLElement);
