// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.0;

/// A token in which everyone holds 1,000, and that can be told to misbehave.
contract AwkwardToken {
    enum Mood { Fine, Revert, BurnGas, ShortAnswer, HugeAnswer }

    uint8 public constant decimals = 0;
    Mood private towardsAll;
    mapping(address => Mood) private towards;

    function treat(address owner, Mood mood) external {
        towards[owner] = mood;
    }

    function treatAll(Mood mood) external {
        towardsAll = mood;
    }

    function balanceOf(address owner) external view returns (uint256) {
        Mood mood = towardsAll == Mood.Fine ? towards[owner] : towardsAll;
        if (mood == Mood.Revert) revert("no");
        if (mood == Mood.BurnGas) assembly { invalid() }
        if (mood == Mood.ShortAnswer) assembly { mstore(0, not(0)) return(0, 31) }
        if (mood == Mood.HugeAnswer) assembly { mstore(0, 1000) return(0, 200000) }
        return 1000;
    }
}

/// Answers with its input, which for `isValidSignature` starts with the magic value.
contract Echo {
    fallback(bytes calldata input) external returns (bytes memory) {
        return input;
    }
}

/// A wallet that accepts nothing until it has been prepared, and then anything.
contract UnpreparedWallet {
    bool private prepared;

    function prepare() external {
        prepared = true;
    }

    function isValidSignature(bytes32, bytes calldata) external view returns (bytes4) {
        return prepared ? bytes4(0x1626ba7e) : bytes4(0xffffffff);
    }
}

/// Makes calls for anyone, as a bundler or a smart wallet does.
contract Relay {
    function run(address[] calldata targets, bytes[] calldata calls) external {
        for (uint256 i = 0; i < targets.length; i++) {
            (bool succeeded,) = targets[i].call(calls[i]);
            require(succeeded);
        }
    }
}

/// A wallet that accepts anything, at a price in gas.
contract Glutton {
    function isValidSignature(bytes32, bytes calldata) external pure returns (bytes4) {
        assembly { mstore(1000000, 1) }
        return 0x1626ba7e;
    }
}
