//! Scripts that complete commands in a shell.

use crate::common::Desk;

#[test]
fn a_shell_completes_commands_flags_and_values() {
    let desk = Desk::with("llama");
    desk.write("completions.bash", desk.text("completions bash"));
    for (words, offered) in
        [("pro", "profile"), ("serve --api", "--api-key"), ("chat --device e", "emulator")]
    {
        let script = format!(
            "source completions.bash; COMP_WORDS=(millstream {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _millstream millstream ${{COMP_WORDS[COMP_CWORD]}} ${{COMP_WORDS[COMP_CWORD - 1]}}; echo ${{COMPREPLY[@]}}"
        );
        let output = std::process::Command::new("bash")
            .args(["-c", &script])
            .current_dir(desk.path(""))
            .output()
            .unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), offered);
    }
    for shell in ["zsh", "fish", "PowerShell", "elvish"] {
        assert!(desk.text(&format!("completions {shell}")).contains("max-request-bytes"), "{shell}");
    }
}
